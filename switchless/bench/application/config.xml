<EnclaveConfiguration>
  <TCSNum>32</TCSNum>
  <TCSPolicy>0</TCSPolicy>
  <HeapMaxSize>0x100000</HeapMaxSize>
</EnclaveConfiguration>

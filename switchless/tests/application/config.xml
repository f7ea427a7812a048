<EnclaveConfiguration>
  <!-- More callers than a pool holds may all fall back at once. -->
  <TCSNum>96</TCSNum>
  <TCSPolicy>1</TCSPolicy>
  <StackMaxSize>0x10000</StackMaxSize>
  <HeapMaxSize>0x200000</HeapMaxSize>
</EnclaveConfiguration>

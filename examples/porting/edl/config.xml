<EnclaveConfiguration>
  <!-- The trusted worker, and a caller that falls back. -->
  <TCSNum>2</TCSNum>
  <HeapMaxSize>0x100000</HeapMaxSize>
</EnclaveConfiguration>

<EnclaveConfiguration>
  <!-- Two workers, and one thread that makes ordinary ECALLs. -->
  <TCSNum>3</TCSNum>
  <TCSMaxNum>3</TCSMaxNum>
  <TCSMinPool>3</TCSMinPool>
  <TCSPolicy>1</TCSPolicy>
  <HeapMaxSize>0x400000</HeapMaxSize>
  <StackMaxSize>0x40000</StackMaxSize>
</EnclaveConfiguration>

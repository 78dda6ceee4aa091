// Stands in for CUPTI's description of the runtime's calls, of which the library follows none.

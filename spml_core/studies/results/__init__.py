"""Tables of stored runs: what each bias costs each method, with figures and exports."""

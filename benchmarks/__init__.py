"""Measures Wakeful beside its peers. `everything` lists each measurement."""

"""The native back end. No other package imports `wakeful._native`."""

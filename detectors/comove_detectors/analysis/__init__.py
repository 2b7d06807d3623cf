"""The methods of the three papers, applied to one period of returns."""

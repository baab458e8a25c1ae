"""Data whose causes are known. A seed always gives the same tables, so the order of the random draws must stay."""

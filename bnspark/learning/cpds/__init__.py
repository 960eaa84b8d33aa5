"""Selection and fitting of the CPD of each variable, by description length."""

"""Readers of evaluation and labelling tools' saved results, for `scorewire import --from`."""

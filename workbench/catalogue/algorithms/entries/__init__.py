"""One module per algorithm or family; `workbench.catalogue.algorithms` lists them."""

"""`workbench lab` never replaces a user's copy of a notebook, so what released ones import must stay."""


def test_counted_is_where_the_notebooks_look_for_it():
    from workbench.measure.wording import counted

    assert (counted(1, "start order"), counted(1200, "launch")) == ("1 start order", "1,200 launches")

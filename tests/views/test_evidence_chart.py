import numpy as np

import workbench as wb


def test_the_cause_comes_first_and_each_bar_names_its_condition():
    figure = wb.diagnose(lambda x: np.add(x, 1, out=x), (np.zeros(3),)).plot_evidence()
    control, treatment = figure.data
    assert figure.layout.yaxis.ticktext[0] == "the arguments<br><b>input-mutation</b>"
    assert (control.text[0].partition(":")[0], control.x[0]) == ("restored", 0)
    assert (treatment.text[0].partition(":")[0], treatment.x[0]) == ("not restored", 1)
    assert treatment.marker.color[0] not in treatment.marker.color[1:]

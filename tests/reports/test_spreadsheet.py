import csv
import io

from stream_psi.reports.spreadsheet import write_csv


def test_text_that_a_spreadsheet_would_run_stays_text_and_numbers_stay_numbers():
    out = io.StringIO()
    write_csv(out, ["=name"], [[cell] for cell in ("+1", "-2+3", "@A1", "\t=1", "a\r=1", "a=b", -0.5)])
    cells = [cell for (cell,) in csv.reader(io.StringIO(out.getvalue(), newline=""))]
    assert cells == ["'=name", "'+1", "'-2+3", "'@A1", "'\t=1", "a\n=1", "a=b", "-0.5"]

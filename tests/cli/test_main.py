import subprocess
import sys


def test_the_command_line_starts_without_the_slow_libraries():
    program = "import sys, stream_psi.cli.main; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    imported = set(done.stdout.split())
    assert "typer" in imported
    assert not imported & {"numpy", "pydantic", "pandas", "pyarrow", "scipy", "sqlalchemy", "kafka"}

# For GitHub Actions. Save it as .github/workflows/samebits.yml.
name: Same bits
on: [push, pull_request]

jobs:
  same-bits:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install
        # List samebits, pytest and one exact release of PyTorch there.
        run: pip install -r requirements.txt
      - name: The training has not changed
        run: pytest
      - name: The training repeats, on any CPU
        run: samebits check --portable --vary threads,cpu --steps 20 --html "$RUNNER_TEMP/report.html" train.py
      - uses: actions/upload-artifact@v4
        if: failure()
        with:
          name: samebits-report
          path: ${{ runner.temp }}/report.html

"""Reports: the panels of `panels.REPORT_SECTIONS`, saved as HTML, PDF, Excel or JSON."""

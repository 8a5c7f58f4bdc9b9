"""How well a fit describes its data: criteria, residuals, outliers, tests and diagnostics."""

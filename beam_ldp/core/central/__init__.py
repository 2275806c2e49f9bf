"""What every central release needs: exact budgets, calibrated noise and bounded users."""

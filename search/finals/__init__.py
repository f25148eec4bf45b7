"""The finals: choosing winners on validation rows, refitting them, and scoring them once on test rows."""

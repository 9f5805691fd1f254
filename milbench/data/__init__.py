"""From the files that users have to a checked cohort, its folds and its bags."""

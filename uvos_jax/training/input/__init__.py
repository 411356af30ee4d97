"""From data sets to augmented batches. Workers only decode; the device augments."""

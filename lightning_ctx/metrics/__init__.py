"""AP, LRP, calibration, error types and intervals. Only `wrappers` imports torch."""

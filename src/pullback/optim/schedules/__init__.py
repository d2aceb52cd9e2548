"""The schedules behind `lr_scheduler`, by family."""

"""Times each stage of a job, and sets it beside what the machine could do at best."""

"""From whatever users pass to numbers: chunks of examples, then attribute ids and labels."""

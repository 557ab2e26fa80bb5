package jobspec

// Differences says what the jobspec asks for that Caravan doesn't do as plain Nomad would.
func (s *Spec) Differences() []string { return nil }

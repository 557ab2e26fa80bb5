package audit

const wholeGPU = 1000

func (e Evidence) wrongGPUs() (findings []Finding) {
	for _, run := range e.Runs {
		if booked := e.Allocs[run.Alloc]; booked.GPU != run.GPU || booked.Milli != run.Milli {
			findings = append(findings, found(WrongGPU, run.Job, "allocation %s was shown %d milli of %s, and Nomad booked %d of %q",
				run.Alloc, run.Milli, run.GPU, booked.Milli, booked.GPU))
		}
	}
	return findings
}

// overbooked adds up Nomad's bookings at each placement.
func (e Evidence) overbooked() (findings []Finding) {
	for _, placed := range e.Allocs {
		milli := 0
		for _, other := range e.Allocs {
			if other.GPU == placed.GPU && other.Created <= placed.Created && placed.Created <= max(other.Created, other.Held) {
				milli += other.Milli
			}
		}
		if milli > wholeGPU {
			findings = append(findings, found(Overbooked, placed.GPU, "%d milli were booked with allocation %s", milli, placed.ID))
		}
	}
	return findings
}

// overused adds up the running commands' shares at each start.
func (e Evidence) overused() (findings []Finding) {
	for _, run := range e.Runs {
		milli := 0
		for _, other := range e.Runs {
			if other.GPU == run.GPU && !other.Start.After(run.Start) && !other.Last.Before(run.Start) {
				milli += other.Milli
			}
		}
		if milli > wholeGPU {
			findings = append(findings, found(Overbooked, run.GPU, "commands with %d milli ran at %s", milli, clock(run.Start)))
		}
	}
	return findings
}

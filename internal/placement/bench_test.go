package placement

import "testing"

// BenchmarkCycle is the placement work of a decision on 5,000 busy nodes: make the
// cluster anew, and place a gang of 512. The baseline keeps no scores from the cycle before.
func BenchmarkCycle(b *testing.B) {
	nodes := servers(5000, 8)
	p := newPlacer(b, Default)
	var booked []Choice
	for i, c := uint64(0), p.NewCluster(nodes); i < 40000; i++ {
		task := Task{CPU: int64(1 + mixBits(i)%12), Memory: 16, Shares: []int{100 * int(1+mixBits(i+1<<32)%10)}}
		p.Observe(task, 1)
		if choice, ok := c.Place(Request{Task: task}); ok {
			c.Book(choice)
			booked = append(booked, choice)
		}
	}
	cycle := func(b *testing.B) {
		c := p.NewCluster(nodes)
		for _, choice := range booked {
			c.Book(choice)
		}
		for range 512 {
			choice, ok := c.Place(Request{Task: Task{CPU: 8, Memory: 16, Shares: []int{Whole, Whole}}})
			if !ok {
				b.Fatal("the gang doesn't fit")
			}
			c.Book(choice)
		}
	}
	b.Run("cold", func(b *testing.B) {
		for b.Loop() {
			p.scores = nil
			cycle(b)
		}
	})
	b.Run("warm", func(b *testing.B) {
		for b.Loop() {
			cycle(b)
		}
	})
}

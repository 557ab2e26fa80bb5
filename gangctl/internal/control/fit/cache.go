package fit

import (
	"encoding/json"
	"sync"
	"unique"
)

// maxCachedResults bounds a cache. One that is full is emptied.
const maxCachedResults = 4096

// cache keeps a Cluster's results for the next group that asks for the same. That saves more than
// the work here, since the scheduler recognises equal filters by their address.
type cache struct {
	mu      sync.RWMutex
	results map[cacheKey]any
}

// cacheKey identifies a computation and its inputs, and is valid in any Cluster. Equal keys share their text.
type cacheKey = unique.Handle[string]

// keyOf returns the key of a kind of result. The inputs must be all that the result depends on
// besides the nodes, and only their exported fields count.
func keyOf(kind string, inputs ...any) cacheKey {
	text, _ := json.Marshal(inputs) // The inputs are parts of a job, which came as JSON.
	return unique.Make(kind + string(text))
}

// cached returns the result that is stored under a key, and calls compute if there is none.
//
// compute runs without the lock, so it may use the cache itself, and a slow caller holds up no other.
// If several callers compute the same result at once, all of them get the one that was stored first.
func cached[T any](c *Cluster, key cacheKey, compute func() T) T {
	if result, found := c.cache.load(key); found {
		return result.(T)
	}
	return c.cache.loadOrStore(key, compute()).(T)
}

func (c *cache) load(key cacheKey) (result any, found bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	result, found = c.results[key]
	return result, found
}

func (c *cache) loadOrStore(key cacheKey, result any) any {
	c.mu.Lock()
	defer c.mu.Unlock()
	if earlier, found := c.results[key]; found {
		return earlier
	}
	if c.results == nil || len(c.results) >= maxCachedResults {
		c.results = map[cacheKey]any{}
	}
	c.results[key] = result
	return result
}

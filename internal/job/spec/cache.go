package spec

import "fmt"

// CacheSizeKey sets the size of each task's cache. Outside a job CacheSizeVariable does.
const (
	CacheSizeKey      = "treadle.feed.cache-size"
	CacheSizeVariable = "TREADLE_CACHE_SIZE"
)

const defaultCacheSize = "64g"

// cacheSize is in megabytes, and 0 for no cache.
func cacheSize(target *int64) func(string) error {
	return func(value string) error {
		if value == "0" {
			*target = 0
			return nil
		}
		return memory(target)(value)
	}
}

// ParseCacheSize returns the bytes that a value of CacheSizeVariable stands for. An empty one gives the default.
func ParseCacheSize(value string) (int64, error) {
	if value == "" {
		value = defaultCacheSize
	}
	var sizeMB int64
	if err := cacheSize(&sizeMB)(value); err != nil {
		return 0, fmt.Errorf("%s is %q, but must be %w", CacheSizeVariable, value, err)
	}
	return sizeMB << 20, nil
}

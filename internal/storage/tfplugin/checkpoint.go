package tfplugin

import (
	"context"
	"errors"
	"io/fs"
	"regexp"
	"slices"
	"strings"
)

// TensorFlow saves a checkpoint's shards under temporary names, renames them, and then writes the
// index. Over an earlier checkpoint of the same name, a kill between those steps would leave new
// shards under the old index. So there the renames wait until the new index is closed.

type move struct{ from, to string }

var (
	shardPattern     = regexp.MustCompile(`^(.*)\.data-\d{5}(-of-\d{5})$`)
	temporaryPattern = regexp.MustCompile(`^(_temp(_[0-9a-f]+)?/|\.)part-\d{5}-of-\d{5}\.data-\d{5}-of-\d{5}$`)
)

// holdShard defers a rename if it would move a checkpoint's new shard in beside an old index.
func (s *Server) holdShard(ctx context.Context, rename move) (held bool, _ error) {
	shard := shardPattern.FindStringSubmatch(rename.to)
	if shard == nil {
		return false, nil
	}
	prefix, count := shard[1], shard[2]
	if rest, found := strings.CutPrefix(rename.from, prefix); !found || !temporaryPattern.MatchString(rest) {
		return false, nil
	}
	index := prefix + ".index"
	if _, err := s.store.Stat(ctx, index); errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if _, err := s.store.Stat(ctx, rename.from); err != nil {
		return false, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// A save that never got to its index may have left some.
	current := slices.DeleteFunc(s.held[index], func(earlier move) bool {
		return earlier.to == rename.to || !strings.HasSuffix(earlier.to, count)
	})
	s.held[index] = append(current, rename)
	return true, nil
}

// takeShards hands the renames that wait for a file to its writer.
func (s *Server) takeShards(index string) []move {
	s.mu.Lock()
	defer s.mu.Unlock()
	shards := s.held[index]
	delete(s.held, index)
	return shards
}

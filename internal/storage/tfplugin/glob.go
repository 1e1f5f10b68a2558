package tfplugin

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/treadle-ml/treadle/internal/storage"
)

const (
	wildcards        = `*?[\`
	parallelListings = 16
)

var (
	rootPattern = regexp.MustCompile(`^[^/]*://[^/]*`)
	// classPattern is an escaped character, or a whole set that is negated in the shell's way.
	classPattern = regexp.MustCompile(`\\.|\[![^\]]*\]`)
)

// glob has TensorFlow's rules, not a feed's: no name is hidden, and a folder stands for itself.
func (s *Server) glob(ctx context.Context, pattern string) ([]string, error) {
	root := rootPattern.FindString(pattern)
	steps := strings.FieldsFunc(pattern[len(root):], func(c rune) bool { return c == '/' })
	matches := []string{root}
	for i, step := range steps {
		isLast := i == len(steps)-1
		found := make([][]string, len(matches))
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(parallelListings)
		for j, folder := range matches {
			group.Go(func() (err error) {
				found[j], err = s.match(ctx, folder+"/", step, isLast)
				if errors.Is(err, fs.ErrNotExist) || errors.Is(err, storage.ErrNotFolder) ||
					errors.Is(err, syscall.ENOTDIR) {
					found[j], err = nil, nil
				}
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return nil, err
		}
		matches = slices.Concat(found...)
	}
	return matches, nil
}

// match gives the paths in a folder, which ends in a slash, that one step of a pattern leads to.
func (s *Server) match(ctx context.Context, folder, step string, isLast bool) (matches []string, err error) {
	if !strings.ContainsAny(step, wildcards) {
		if isLast {
			_, err = s.store.Stat(ctx, folder+step)
		}
		return []string{folder + step}, err
	}
	pattern := classPattern.ReplaceAllStringFunc(step, func(part string) string {
		return strings.Replace(part, "[!", "[^", 1)
	})
	if _, err := path.Match(pattern, ""); err != nil {
		return nil, fmt.Errorf(`the pattern %s is malformed; close each [, or write it as \[: %w`,
			folder+step, fs.ErrInvalid)
	}
	entries, err := s.list(ctx, folder)
	for _, entry := range entries {
		if fits, _ := path.Match(pattern, entry.Name()); fits && (isLast || entry.IsDir) {
			matches = append(matches, folder+entry.Name())
		}
	}
	return matches, err
}

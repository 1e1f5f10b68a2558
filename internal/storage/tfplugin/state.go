package tfplugin

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/treadle-ml/treadle/internal/storage"
)

// A folder's state file names its latest checkpoint. TensorFlow takes any failure to read it for "there
// is none", starts from scratch, and with its next save overwrites the good one. So that save must fail.
const stateName = "checkpoint"

var errUnreadState = errors.New(
	"TensorFlow may have started from scratch, and saving would bury the latest checkpoint; run the job again")

// trackStateFile keeps track of the state files that the script has failed to read.
func (s *Server) trackStateFile(request kind, name string, outcome error) {
	reads := request == kindExists || request == kindStat || request == kindOpenToRead || request == kindRead
	if !reads || !strings.HasSuffix(name, "/"+stateName) {
		return
	}
	switch {
	case errors.Is(outcome, fs.ErrNotExist), errors.Is(outcome, storage.ErrIsFolder),
		outcome == nil && request == kindRead:
		s.setUnread(name, false)
	case outcome != nil:
		if was := s.setUnread(name, true); !was {
			s.warn(fmt.Sprintf("%v; TensorFlow takes that for a folder with no checkpoint, "+
				"so saving there is refused until this file has been read", outcome))
		}
	}
}

func (s *Server) setUnread(state string, unread bool) (was bool) {
	state = storage.Join(state)
	s.mu.Lock()
	defer s.mu.Unlock()
	was = s.unread[state]
	if unread {
		s.unread[state] = true
	} else {
		delete(s.unread, state)
	}
	return was
}

// checkState refuses a file beside a state file that is unread, unless there turns out to be none.
func (s *Server) checkState(ctx context.Context, name string) error {
	state := storage.Join(name, "..", stateName)
	s.mu.Lock()
	unread := s.unread[state]
	s.mu.Unlock()
	if !unread {
		return nil
	}
	if info, err := s.store.Stat(ctx, state); errors.Is(err, fs.ErrNotExist) || err == nil && info.IsDir {
		s.setUnread(state, false)
		return nil
	}
	return pathError("write", name, fmt.Errorf("%s could not be read earlier, so %w", state, errUnreadState))
}

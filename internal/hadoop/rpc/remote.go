package rpc

import (
	"errors"
	"regexp"
	"slices"
	"strings"
)

var (
	stackFrame  = regexp.MustCompile(`(?m)\n?^\t+(at \S+\(.*\)|\.\.\. \d+ more)$`)
	classPrefix = regexp.MustCompile(`^([a-z]\w*\.)+[\w$]+: `)
)

// RemoteError is an exception thrown by a server.
type RemoteError struct {
	Class   string // without its package
	Message string
	// fatal says that the server has closed the connection.
	fatal bool
}

// NewRemoteError shortens an exception to its class's own name and a one-line message.
func NewRemoteError(class, message string) *RemoteError {
	if trace := stackFrame.FindStringIndex(message); trace != nil {
		message = message[:trace[0]]
	}
	return &RemoteError{
		Class:   class[strings.LastIndexAny(class, ".$")+1:],
		Message: strings.Join(strings.Fields(classPrefix.ReplaceAllString(message, "")), " "),
	}
}

func (e *RemoteError) Error() string {
	if e.Message == "" {
		return e.Class
	}
	return e.Message + " (" + e.Class + ")"
}

// IsRemote reports whether err is an exception of one of the classes.
func IsRemote(err error, classes ...string) bool {
	remote, ok := errors.AsType[*RemoteError](err)
	return ok && slices.Contains(classes, remote.Class)
}

// WithoutStackTraces removes the frames of Java stack traces from a daemon's diagnostics.
func WithoutStackTraces(text string) string {
	return strings.TrimSpace(stackFrame.ReplaceAllString(text, ""))
}

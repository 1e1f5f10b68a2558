package bucket

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"

	"github.com/treadle-ml/treadle/internal/storage"
)

// A StatusError is a server's answer that is not a success.
type StatusError struct {
	Status    int
	Text      string
	kind      error // an error of io/fs, or nil
	Transient bool
}

func (r *StatusError) Error() string { return r.Text }

func (r *StatusError) Unwrap() error { return r.kind }

// NewStatusError describes an answer, and decides from its status whether it is transient.
func NewStatusError(server string, status int, detail string) *StatusError {
	text := fmt.Sprintf("%s answered %d %s", server, status, http.StatusText(status))
	detail = strings.Join(strings.Fields(detail), " ")
	if detail != "" && detail != http.StatusText(status) {
		text += fmt.Sprintf(" (%.300s)", detail)
	}
	return &StatusError{
		Status: status, Text: text,
		Transient: status == http.StatusRequestTimeout || status == http.StatusTooManyRequests ||
			status >= 500 && status != http.StatusNotImplemented,
	}
}

// AsMissing makes the error match fs.ErrNotExist.
func (r *StatusError) AsMissing() *StatusError {
	r.kind = fs.ErrNotExist
	r.Text = fs.ErrNotExist.Error()
	return r
}

// AsNoBucket says that the bucket is missing. The error does not match fs.ErrNotExist, which callers take for
// something that is safe to ignore.
func (r *StatusError) AsNoBucket(name, server string) *StatusError {
	r.Text = fmt.Sprintf("%s has no bucket %q; check the name, or create the bucket", server, name)
	return r
}

// AsDenied makes the error match fs.ErrPermission, and adds advice.
func (r *StatusError) AsDenied(advice string) *StatusError {
	r.kind = fs.ErrPermission
	r.Text = fmt.Sprintf("permission denied: %s; %s", r.Text, advice)
	return r
}

// HasStatus says whether an error is a server's answer with this HTTP status.
func HasStatus(err error, status int) bool {
	failure, ok := errors.AsType[*StatusError](err)
	return ok && failure.Status == status
}

// IsTransient says whether repeating a request that failed with this error could help.
func IsTransient(err error) bool {
	if failure, ok := errors.AsType[*StatusError](err); ok {
		return failure.Transient
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return !untrusted && !errors.Is(err, storage.ErrIsFolder) && !errors.Is(err, http.ErrSchemeMismatch)
}

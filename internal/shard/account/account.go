// Package account says what has become of the rows of a job's feeds. It is apart from the coordinator, which keeps
// the accounts, so that the history and the clients can use these types without depending on storage.
package account

// A Feed is the account of one feed that a job's tasks share, over all its epochs and the job's retries.
type Feed struct {
	// Name is the feed's name= or else its first path.
	Name string `json:"name"`
	// Rows is how many rows the tasks have taken, without filler. RepeatedRows of them had come before in their epoch.
	Rows         int64 `json:"rows"`
	RepeatedRows int64 `json:"repeated_rows"`
	// UndeliveredRows is how many rows of the epochs that were begun never came. Nobody has read them, so it is an
	// estimate.
	UndeliveredRows int64 `json:"undelivered_rows"`
	// Progress is the part of the latest iteration that is done, from 0 to 1.
	Progress float64 `json:"progress"`
	// Repeated and Undelivered divide those rows by their causes.
	Repeated    []Cause `json:"repeated,omitempty"`
	Undelivered []Cause `json:"undelivered,omitempty"`
	// Sources is zero for local files, and in a history from before it was counted.
	Sources Sources `json:"sources,omitzero"`
}

// A Cause says why some rows came again, or never came.
type Cause struct {
	Rows int64 `json:"rows"`
	// Text is a clause such as "worker:1 failed".
	Text string `json:"text"`
	// IsFailure says that a failure kept the rows from every worker, which fails the job.
	IsFailure bool `json:"failure,omitempty"`
}

package hdfsfile

// BytesOn says how much of a range is read from the DataNodes that match, as long as none fails.
func (f *Located) BytesOn(matches func(host, ip string) bool, from, to int64) int64 {
	return f.layout.BytesOn(matches, f.status.Coding(), from, to)
}

package storage

var ErrMountTable = errMountTable

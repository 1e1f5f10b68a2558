package storage

import (
	"testing"
)

func TestResolve(t *testing.T) {
	for _, test := range [][3]string{
		{"/home/me", "data/../x", "/home/me/x"},
		{"/home/me", "file:///x", "/x"},
		{"/home/me", "s3://bucket/line\nbreak/", "s3://bucket/line\nbreak"},
		{"/home/me", "hdfs:///x", "hdfs:///x"},
		{"/home/me", "12:30.csv", "/home/me/12:30.csv"},
		{"hdfs://nn:1/user/me", "x", "hdfs://nn:1/user/me/x"},
		{"hdfs://nn:1/user/me", "/x", "hdfs://nn:1/x"},
		{"hdfs://nn:1/user/me", "hdfs:///x", "hdfs://nn:1/x"},
		{"hdfs://nn:1/user/me", "hdfs://other/x", "hdfs://other/x"},
		{"hdfs://nn:1/user/me", "file:/x", "/x"},
	} {
		if got := Resolve(test[0], test[1]); got != test[2] {
			t.Errorf("%s from %s: got %s, want %s", test[1], test[0], got, test[2])
		}
	}
}

//go:build linux && (amd64 || arm64)

package client

// Each link replaces this file by one that describes its own program.

// record is the magic number, the header and the build's map, as protocol/go-programs.txt describes them.
var record = ""

var packages = [...]countedPackage{}

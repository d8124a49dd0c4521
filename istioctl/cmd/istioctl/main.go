// Command istioctl installs the mesh, and inspects and explains it.
package main

import (
	"os"

	"github.com/mizzen-mesh/mizzen/istioctl/internal/cli"
)

func main() { os.Exit(cli.Main()) }

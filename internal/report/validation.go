package report

// Validation is what is wrong with the objects of some files, each taken by itself.
type Validation struct {
	// Files names those that hold an object.
	Files []string
	// Checked has those with an object of a kind that the mesh reads.
	Checked map[string]bool
	// Faults are refusals, and Warnings are about what is accepted. Each starts with the name of its file.
	Faults   []error
	Warnings []string
}

package profile

// Credentials holds the rules about secrets. Denied files are in Files.DenyRead.
type Credentials struct {
	// DenyEnv names, in each Rule's Text, the variables to unset.
	DenyEnv []Rule
}

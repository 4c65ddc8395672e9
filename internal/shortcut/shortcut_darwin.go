package shortcut

// Take does nothing on macOS, where a keeper cannot load the policy while its client is starting.
func Take() {}

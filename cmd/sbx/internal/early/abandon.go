package early

// Abandon does nothing: Seatbelt cannot start without its profile.
func Abandon() {}

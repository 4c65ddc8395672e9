package backend

// receiveCloseOnExec is a flag that macOS lacks.
const receiveCloseOnExec = 0

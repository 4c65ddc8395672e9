// Package searcher spares one-shot runs a large search, such as that for Read(//**/*.p12).
//
// Only a process that stays can have the kernel tell it which directories change. So on Linux, a run that has had to ask
// very many leaves a searcher behind, which watches them as a keeper would, and makes that search for the runs that follow.
// It reads the kernel's events after each query has arrived, so its answer is as new as a search by the run itself.
// A run that gets no answer, for whatever reason, makes that search.
//
//	run                          searcher
//	 |-- rules.Query ------------->|
//	 |<-- reply{} -----------------|  at every beat, for as long as it is searching
//	 |<-- reply{Done, Matches} ----|
package searcher

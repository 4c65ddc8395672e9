// Package javaagent holds the agent with which a JVM gives sbx's proxy its token.
package javaagent

import _ "embed" // for Jar

// Jar is ProxyToken.java, built for Java 8 and later.
//
//go:generate sh -ec "javac --release 8 ProxyToken.java; jar --create --file agent.jar --date 2000-01-01T00:00:00Z --manifest manifest.txt ProxyToken.class; rm ProxyToken.class"
//go:embed agent.jar
var Jar string

import java.net.Authenticator;
import java.net.PasswordAuthentication;
import java.net.URI;

/** Gives sbx's proxy its token. A JVM takes no proxy password from the environment by itself. */
public final class ProxyToken extends Authenticator {
    private final URI proxy;
    private final String[] login;

    private ProxyToken(URI proxy) {
        this.proxy = proxy;
        this.login = proxy.getUserInfo().split(":", 2);
    }

    public static void premain(String arguments) {
        ProxyToken token;
        try {
            token = new ProxyToken(new URI(System.getenv("HTTPS_PROXY")));
        } catch (Exception e) {
            return; // the command has changed the variable, and an exception here would end the JVM
        }
        if (token.login.length != 2) {
            return;
        }
        Authenticator.setDefault(token);
        // Gradle and Apache HttpClient read these.
        for (String scheme : new String[] {"http", "https"}) {
            System.setProperty(scheme + ".proxyUser", token.login[0]);
            System.setProperty(scheme + ".proxyPassword", token.login[1]);
        }
    }

    @Override
    protected PasswordAuthentication getPasswordAuthentication() {
        if (getRequestingPort() != proxy.getPort() || !proxy.getHost().equals(getRequestingHost())) {
            return null;
        }
        return new PasswordAuthentication(login[0], login[1].toCharArray());
    }
}

//! Checking a server's certificate by libpq's rules, which are not quite the web's.

use std::net::IpAddr;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::{Certificate, TbsCertificate, Version};

#[derive(Debug)]
pub struct Verifier {
    /// Without these, any certificate will do.
    pub roots: Option<Vec<CertificateDer<'static>>>,
    /// The name that the certificate must be for, under `verify-full`.
    pub host: Option<String>,
    pub algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        _name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let contents = contents(certificate)?;
        if roots.contains(certificate) && contents.issuer == contents.subject {
            // Such a certificate is usually marked as a CA, which rustls refuses of a server.
            check_dates(&contents, now)?;
        } else if contents.version == Version::V1 {
            return Err(Error::General(
                "the server's certificate is of X.509 version 1, which cannot be verified; \
                 issue it again with a subjectAltName"
                    .into(),
            ));
        } else {
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(roots.iter().cloned());
            let parsed = ParsedCertificate::try_from(certificate)?;
            let algorithms = self.algorithms.all;
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &store,
                intermediates,
                now,
                algorithms,
            )?;
        }
        match &self.host {
            Some(host) if !is_for(&contents, host) => {
                Err(Error::General(format!("the server's certificate is not for \"{host}\"")))
            }
            _ => Ok(ServerCertVerified::assertion()),
        }
    }

    // Both take the key out themselves, since rustls cannot read a version 1 certificate even
    // when nothing in it is to be verified.

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = public_key(certificate)?;
        let key = webpki::RawPublicKeyEntity::try_from(&key).map_err(bad_encoding)?;
        (self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme))
            .flat_map(|(_, algorithms)| algorithms.iter())
            .any(|&algorithm| key.verify_signature(algorithm, message, signed.signature()).is_ok())
            .then(HandshakeSignatureValid::assertion)
            .ok_or(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = public_key(certificate)?;
        verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn bad_encoding<E>(_: E) -> Error {
    CertificateError::BadEncoding.into()
}

fn contents(certificate: &CertificateDer) -> Result<TbsCertificate, Error> {
    Ok(Certificate::from_der(certificate).map_err(bad_encoding)?.tbs_certificate)
}

fn public_key(certificate: &CertificateDer) -> Result<SubjectPublicKeyInfoDer<'static>, Error> {
    Ok(contents(certificate)?.subject_public_key_info.to_der().map_err(bad_encoding)?.into())
}

fn check_dates(contents: &TbsCertificate, now: UnixTime) -> Result<(), CertificateError> {
    if now.as_secs() < contents.validity.not_before.to_unix_duration().as_secs() {
        Err(CertificateError::NotValidYet)
    } else if now.as_secs() > contents.validity.not_after.to_unix_duration().as_secs() {
        Err(CertificateError::Expired)
    } else {
        Ok(())
    }
}

/// The common name counts only if no alternative name is of the host's kind.
fn is_for(contents: &TbsCertificate, host: &str) -> bool {
    let address = host.parse().ok().map(|address| match address {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    });
    let Ok(alternatives) = contents.get::<SubjectAltName>() else { return false };
    let mut has_its_kind = false;
    for name in alternatives.iter().flat_map(|(_, names)| &names.0) {
        let (matches, is_address) = match name {
            GeneralName::DnsName(name) => (name_matches(name.as_bytes(), host), false),
            GeneralName::IpAddress(it) => (address.as_deref() == Some(it.as_bytes()), true),
            _ => continue,
        };
        if matches {
            return true;
        }
        has_its_kind |= is_address == address.is_some();
    }
    let mut attributes = contents.subject.0.iter().flat_map(|names| names.0.iter());
    let common_name = attributes.find(|attribute| attribute.oid == COMMON_NAME);
    !has_its_kind && common_name.is_some_and(|name| name_matches(name.value.value(), host))
}

fn name_matches(pattern: &[u8], host: &str) -> bool {
    match (pattern.strip_prefix(b"*."), host.split_once('.')) {
        (Some(domain), Some((label, rest))) => {
            !label.is_empty() && !domain.is_empty() && domain.eq_ignore_ascii_case(rest.as_bytes())
        }
        _ => pattern.eq_ignore_ascii_case(host.as_bytes()),
    }
}

#[cfg(test)]
mod tests {
    use super::name_matches;

    #[test]
    fn a_wildcard_stands_for_one_label() {
        assert!(name_matches(b"DB.example", "db.EXAMPLE"));
        assert!(name_matches(b"*.example", "db.example"));
        for host in ["example", ".example", "a.db.example", "db.example.org"] {
            assert!(!name_matches(b"*.example", host), "{host}");
        }
    }
}

//! Why a name is missing, in words: what differs, where that comes from, and what to do.

use foldhash::HashMap;

use super::Cause;
use super::lookup::Miss;
use super::observation::{Observation, Wording};
use super::twins::{Mismatch, Twin};
use super::view::View;
use crate::gpu;
use crate::model::{Binary, NameId, ObjectSet, Runtime};
use crate::name::{self, Abi, Place, Way};
use crate::text;

/// The most characters that a type takes in a sentence.
pub const TYPE_WIDTH: usize = 48;

/// The observation for a name that is missing from `affected`.
pub fn observe(
    view: &View,
    wording: &'static Wording,
    miss: &Miss,
    affected: &ObjectSet,
    twin: Option<Twin>,
) -> Observation {
    let hidden = !miss.hiding.and(affected).is_empty();
    let twin = twin.filter(|_| !hidden);
    let (cause, detail) = if hidden { (Cause::NotExported, None) } else { classify(miss, twin.as_ref()) };
    let twin = twin.filter(|_| cause != Cause::Absent);
    let mut symbol = view.symbol(miss.registration, affected);
    symbol.detail = detail;
    symbol.device_name = twin.as_ref().map(|twin| twin.stray.name.to_string());
    symbol.device_targets = view.targets(twin.as_ref().map_or(&miss.having, |twin| &twin.stray.on));
    let wave =
        twin.filter(|_| cause == Cause::TemplateArgument).and_then(|twin| wave_size(view, miss, &twin));
    let mut observation = with_cause(view.observe(wording, symbol), cause);
    if let Some(likely) = wave {
        let fix =
            "instantiate the kernel for both wave sizes, and let the host choose by the device's warpSize";
        observation = observation.explained(likely, fix);
    }
    observation
}

pub fn with_cause(mut observation: Observation, cause: Cause) -> Observation {
    let (likely, fix) = advice(cause);
    observation.cause = Some(cause);
    observation.explained(likely, fix)
}

fn classify(miss: &Miss, twin: Option<&Twin>) -> (Cause, Option<String>) {
    let host = &*miss.name;
    let is_stub = host.contains(name::STUB_PREFIX);
    let Some(twin) = twin else {
        // A name too long for Microsoft's ABI is only its MD5, which no twin can be paired with.
        let cause = if host.starts_with(name::MD5_PREFIX) {
            Cause::HostAbiName
        } else if is_stub {
            Cause::StubName
        } else {
            Cause::Absent
        };
        return (cause, None);
    };
    let device = &*twin.stray.name;
    let differences = twin.mismatch.as_ref().map_or(&[][..], |mismatch| &mismatch.differences);
    let only =
        |way: Way| !differences.is_empty() && differences.iter().all(|difference| difference.way == way);
    let said = |cause, detail: &str| (cause, Some(detail.into()));
    if Abi::of(host) == Abi::Microsoft && differences.iter().all(|difference| !difference.certain) {
        return said(
            Cause::HostAbiName,
            "the host spells it in Microsoft's C++ ABI, and the device in Itanium's",
        );
    }
    let stems = [name::stem(host), name::stem(device)];
    if only(Way::LambdaNumber)
        || (stems[0] != stems[1]
            && name::without_lambda_numbers(stems[0]) == name::without_lambda_numbers(stems[1]))
    {
        return said(Cause::LambdaNumber, "only the number of a lambda differs");
    }
    let is_same_source_name = || name::identity(host) == name::identity(device);
    match &twin.mismatch {
        Some(Mismatch { texts, .. }) if only(Way::Convention) => {
            let [host, device] =
                texts.each_ref().map(|text| if text.is_empty() { "the default" } else { text });
            (
                Cause::CallingConvention,
                Some(format!("a calling convention is {host} on the host and {device} on the device")),
            )
        }
        Some(mismatch) if !differences.is_empty() => described(mismatch),
        _ if is_stub => said(Cause::StubName, "the host registers the name of the launch stub"),
        _ if is_same_source_name() && twin.stray.local => {
            said(Cause::NotExported, "the device has only a local copy")
        }
        _ if is_same_source_name() => said(Cause::UnitHash, "only the hash of the compilation unit differs"),
        _ if name::is_template(host) => {
            said(Cause::TemplateArgument, "the mangled names differ in a template argument")
        }
        _ if miss.registration.is_kernel() => said(Cause::ParameterType, "the mangled names differ"),
        _ => (Cause::Absent, None),
    }
}

fn described(Mismatch { differences, texts }: &Mismatch) -> (Cause, Option<String>) {
    let first = &differences[0];
    let (cause, noun, position) = match first.place {
        Place::Parameter(position) => (Cause::ParameterType, "parameter", position),
        Place::TemplateArgument(position) => (Cause::TemplateArgument, "template argument", position),
        Place::Name => return (Cause::TemplateArgument, Some("only one of them is a template".into())),
    };
    let [host, device] = texts.each_ref().map(|text| name::shorten(text, TYPE_WIDTH));
    let mut detail = match first.way {
        Way::Count(host, device) => {
            format!("the host has {} and the device {device}", text::counted(host, noun))
        }
        _ if first.whole => format!("{noun} {position} is {host} on the host and {device} on the device"),
        _ => format!("{noun} {position} holds {host} on the host and {device} on the device"),
    };
    if differences.len() > 1 {
        detail += &format!(" ({})", text::counted(differences.len() - 1, "more difference"));
    }
    (cause, Some(detail))
}

/// For 64 against 32, or a factor of two between GPUs of different wave sizes.
fn wave_size(view: &View, miss: &Miss, twin: &Twin) -> Option<String> {
    const LANES_IN_THE_HOST_PASS: u8 = 64;
    let lanes = |set: &ObjectSet| {
        let (_, object) = view.objects(set).next()?;
        let stated = object.kernels.first().map(|kernel| kernel.wave_size).filter(|lanes| *lanes != 0);
        Some(stated.unwrap_or(object.target.default_wave_size()))
    };
    let device_lanes = match view.module.runtime {
        Runtime::Hip => lanes(&twin.stray.on)?,
        // Only HIP's host pass assumes a wave size.
        Runtime::Cuda | Runtime::OpenMp => return None,
    };
    let host_lanes = lanes(&miss.having).unwrap_or(LANES_IN_THE_HOST_PASS);
    let targets = gpu::briefly_listed(&view.targets(&twin.stray.on));
    twin.mismatch.as_ref()?.differences.iter().find_map(|difference| {
        let Way::Numbers(host, device) = difference.way else { return None };
        let doubled = difference.way.is_a_factor_of_two();
        let (host_lanes, device_lanes) = match (host, device) {
            (64, 32) | (32, 64) if host_lanes == device_lanes => (host as u8, device as u8),
            _ => (host_lanes, device_lanes),
        };
        (doubled && host_lanes != device_lanes).then(|| {
            format!("the argument depends on the wave size, which is {host_lanes} in the host pass and {device_lanes} on {targets}")
        })
    })
}

/// The likely cause and the fix.
fn advice(cause: Cause) -> (&'static str, &'static str) {
    match cause {
        Cause::HostAbiName => (
            "the compiler registered the host's name for it, where the runtime needs the GPU's; clang did so before version 9",
            "rebuild with a newer compiler",
        ),
        Cause::LambdaNumber => (
            "the host and GPU compiler passes count lambdas differently, as when one stands under an #if that only one pass takes",
            "let both passes see the same lambdas in that function, or pass a named struct instead",
        ),
        Cause::CallingConvention => (
            "the host pass puts the calling convention into the name, and the GPU pass ignores it",
            "take the attribute off the type that names the kernel",
        ),
        Cause::TemplateArgument => (
            "the argument comes from a macro, constant or type that differs between the host and GPU compiler passes",
            "make the argument the same in every pass, and test for the GPU inside the kernel's body",
        ),
        Cause::ParameterType => (
            "a typedef or a whole declaration is chosen by a macro that differs between the host and GPU compiler passes",
            "declare the kernel alike in every pass, and test for the GPU inside its body",
        ),
        Cause::StubName => (
            "the compiler registered its own launch stub's name in place of the kernel's",
            "rebuild with a newer compiler",
        ),
        Cause::UnitHash => (
            "the host and device halves come from different builds, or were compiled with different -cuid values",
            "rebuild both halves with one command",
        ),
        Cause::NotExported => (
            "the device code defines it as a local symbol, which the loader does not look at",
            "give it external linkage: no `static`, `const` or anonymous namespace",
        ),
        Cause::Absent => (
            "the GPU compiler pass never emitted it, as when its definition or only use stands under an #if that this pass skips",
            "let every pass see the definition, and instantiate templates outside any #if",
        ),
    }
}

/// The runtime never looks in another module, but a reader will wonder.
pub fn point_at_neighbours(binary: &Binary, observations: &mut [Observation]) {
    let is_absent = |observation: &&mut Observation| observation.cause == Some(Cause::Absent);
    let mut symbols: Vec<_> =
        observations.iter_mut().filter(is_absent).filter_map(|one| one.symbol.as_mut()).collect();
    if symbols.is_empty() || binary.modules.len() < 2 {
        return;
    }
    let mut holders: HashMap<Vec<u8>, Vec<usize>> =
        symbols.iter().map(|symbol| (symbol.name.clone().into(), Vec::new())).collect();
    for (index, module) in binary.modules.iter().enumerate() {
        let names = &module.device.names;
        for id in 0..names.count() as NameId {
            // Of two modules, one is not the name's own.
            if let Some(found) = holders.get_mut(names.get(id))
                && found.len() < 2
            {
                found.push(index);
            }
        }
    }
    for symbol in &mut symbols {
        let other = holders[symbol.name.as_bytes()].iter().find(|module| **module != symbol.module);
        symbol.detail = other.map(|other| {
            format!("module {other} has it, but the runtime looks only in the module that registers it")
        });
    }
}

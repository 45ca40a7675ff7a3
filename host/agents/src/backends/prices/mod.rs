//! Says what a request costs: by the settings, else by what its provider reported, else by the table of list prices.

pub mod price;
mod table;

use wfx_core::Usage;

use self::price::{Bill, Price};
use super::provider::{Format, is_this_machine};
use super::providers::{Providers, vendor};
use crate::Settings;

/// The hosts under which the table lists the models of the built-in providers.
const VENDOR_HOSTS: [(&str, &str); 4] = [
    ("anthropic", "api.anthropic.com"),
    ("openai", "api.openai.com"),
    ("openai-responses", "api.openai.com"),
    ("gemini", "generativelanguage.googleapis.com"),
];

/// Every model is named as `provider/model`.
pub struct Prices<'a> {
    pub settings: &'a Settings,
    pub providers: &'a Providers,
}

impl Prices<'_> {
    /// The usage of one request, with its cost if that is known.
    pub fn usage(&self, model: &str, bill: &Bill) -> Usage {
        let dollars = match self.settings.prices.get(model) {
            Some(price) => Some(price.dollars(bill)),
            None => bill.dollars.or_else(|| Some(self.listed(model, bill.tokens.input_tokens)?.dollars(bill))),
        };
        dollars.map_or(bill.tokens, |dollars| bill.tokens.priced(dollars))
    }

    /// The model's rates for a request of ordinary length.
    pub fn of(&self, model: &str) -> Option<Price> {
        self.settings.prices.get(model).copied().or_else(|| self.listed(model, 0))
    }

    fn listed(&self, model: &str, input_tokens: u64) -> Option<Price> {
        let (provider_name, name) = self.providers.split(model)?;
        let provider = &self.providers.0[provider_name];
        let address = provider.base_url.rsplit("://").next().unwrap_or_default();
        // A local Ollama passes the models that are tagged `cloud` on to a paid service.
        if provider.format == Format::Ollama && is_this_machine(address) && !name.ends_with("cloud") {
            return Some(Price::default());
        }
        if let Some(section) = table::section(address.split('/').next().unwrap_or_default()) {
            return table::find(section, name, input_tokens);
        }
        // Any other server is taken for a gateway that charges what the model's maker does.
        let name = name.rsplit('/').next().unwrap_or_default();
        let maker = vendor(name).unwrap_or(provider_name);
        let (_, host) = VENDOR_HOSTS.iter().find(|(vendor, _)| *vendor == maker)?;
        table::find(table::section(host)?, name, input_tokens)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backends::providers::{CLI_MODELS, DEFAULTS};

    #[test]
    fn the_default_models_and_the_tiers_have_a_price() {
        let settings = Settings::default();
        let prices = Prices { settings: &settings, providers: &Providers::new(&settings) };
        let defaults = DEFAULTS.map(|(provider, model)| format!("{provider}/{model}"));
        for model in defaults.iter().map(String::as_str).chain(CLI_MODELS.map(|(.., model)| model)) {
            assert!(prices.of(model).is_some_and(|price| price.input > 0.0 && price.output > 0.0), "{model}");
        }
    }

    #[test]
    fn the_settings_win_over_a_reported_cost_and_that_over_the_table() {
        let settings: Settings = toml::from_str(
            "providers.gate.base_url = 'http://localhost:1'
             providers.local = {base_url = 'localhost', format = 'ollama'}
             prices.'gate/mine' = {input = 7, output = 0}",
        )
        .unwrap();
        let prices = Prices { settings: &settings, providers: &Providers::new(&settings) };
        let tokens = Usage { input_tokens: 1000, ..Usage::default() };
        let cost = |model, dollars| prices.usage(model, &Bill { dollars, ..tokens.into() }).cost();
        assert_eq!(cost("gate/mine", Some(1.0)), Some(7_000_000));
        assert_eq!(cost("gate/openai/gpt-5.5", Some(1.0)), Some(1_000_000_000));
        assert_eq!(cost("gate/openai/gpt-5.5", None), Some(5_000_000));
        assert_eq!([cost("gate/unheard-of", None), cost("local/qwen3", None)], [None, Some(0)]);
    }
}

-- Notes each loss of access in console_accessloss. In the database, it also sees a bulk update or a change made by hand.
-- The trigger's argument names the column that holds the user's ID.
CREATE OR REPLACE FUNCTION console_note_access_loss() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO console_accessloss (user_id) VALUES ((to_jsonb(OLD) ->> TG_ARGV[0])::integer);
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER access_lost AFTER UPDATE ON auth_user FOR EACH ROW
WHEN (
    OLD.is_active > NEW.is_active OR OLD.is_staff > NEW.is_staff OR OLD.is_superuser > NEW.is_superuser
    OR OLD.password <> NEW.password
)
EXECUTE FUNCTION console_note_access_loss('id');

CREATE OR REPLACE TRIGGER role_lost AFTER UPDATE OR DELETE ON auth_user_groups FOR EACH ROW
EXECUTE FUNCTION console_note_access_loss('user_id');

CREATE OR REPLACE TRIGGER authenticator_removed AFTER DELETE ON otp_totp_totpdevice FOR EACH ROW
EXECUTE FUNCTION console_note_access_loss('user_id');

CREATE OR REPLACE TRIGGER authenticator_replaced AFTER UPDATE ON otp_totp_totpdevice FOR EACH ROW
WHEN (OLD.key <> NEW.key OR OLD.confirmed > NEW.confirmed)
EXECUTE FUNCTION console_note_access_loss('user_id');
